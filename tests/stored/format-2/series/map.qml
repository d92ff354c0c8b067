<?xml version='1.0' encoding='utf-8'?>
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1">
      <colorPalette>
        <paletteEntry value="1" label="barley" color="#2e76b8" alpha="255" />
        <paletteEntry value="2" label="beet" color="#e8e859" alpha="255" />
        <paletteEntry value="3" label="maize" color="#e86b48" alpha="255" />
        <paletteEntry value="4" label="wheat" color="#7d2424" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>