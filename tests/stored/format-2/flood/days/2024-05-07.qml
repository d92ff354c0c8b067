<?xml version='1.0' encoding='utf-8'?>
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1">
      <colorPalette>
        <paletteEntry value="1" label="land" color="#cddc8c" alpha="255" />
        <paletteEntry value="2" label="river" color="#233c6e" alpha="255" />
        <paletteEntry value="3" label="flood" color="#46aae6" alpha="255" />
        <paletteEntry value="4" label="sand" color="#e6c896" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>